"""The `kerasrec` command. No module here imports a framework until a command runs."""
