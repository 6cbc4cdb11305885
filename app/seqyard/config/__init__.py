"""YAML files and `--set` options, turned into validated, frozen settings."""
