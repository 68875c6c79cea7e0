"""From what a site has, to a Fleet. These modules read the world and never apply the rule."""
