"""Parsers and writers of binary formats. Nothing here opens an archive or applies the rule."""
