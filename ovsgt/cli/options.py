"""What the options of several commands share."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

WORDS = "A comma list, or a file with a phrase a line or a JSON list."
MODEL = "A trained folder. [default: the shipped model]"


class Command(TyperCommand):
    """Refuses an option that takes one value and is given two, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if (
                count > 1
                and isinstance(option, TyperOption)
                and not (option.multiple or option.is_flag)
            ):
                raise SystemExit(f"error: {option.opts[0]}: given {count} times; give it once")
        return super().parse_args(ctx, args)
