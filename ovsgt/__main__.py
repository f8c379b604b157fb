from ovsgt.cli import app

app(prog_name="ovsgt")
