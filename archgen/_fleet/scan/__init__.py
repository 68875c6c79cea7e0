"""Make a fleet from a site's inventories and machines. Nothing here applies the loading rule.

The importers, `local` and `ssh` yield GPU records. `identify` looks each record up in the catalogue, and
`merge` joins the results into the rows of a fleet.
"""
