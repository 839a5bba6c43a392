"""The data model and what is done to it. Nothing here knows of torch or files."""
