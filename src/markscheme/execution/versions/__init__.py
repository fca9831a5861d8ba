"""Where a variant's code and files come from: the working tree, a git revision or a folder."""
