"""Reading built software: byte formats, the archives around binaries, and the units inside them."""
