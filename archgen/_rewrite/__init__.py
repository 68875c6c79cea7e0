"""Changing prebuilt software: the editor, and the two verbs that choose its edits."""
