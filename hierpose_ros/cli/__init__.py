"""The `hierpose` command."""
