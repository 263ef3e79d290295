"""The config groups: a folder per group, a file per option."""
