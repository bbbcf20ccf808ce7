"""What shows, and where: ops nested in modules and loops, and fitted to a screen in rows."""
