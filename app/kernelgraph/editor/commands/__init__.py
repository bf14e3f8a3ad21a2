"""The command table, and the menus, palette and shortcut sheet that are built from it."""
