"""What every layer uses: errors, phrases, text as people save it, atomic writes and YAML."""
