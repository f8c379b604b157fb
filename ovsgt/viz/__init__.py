"""A scene graph as text, as a picture and as a page."""
