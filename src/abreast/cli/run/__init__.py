"""`abreast run`. Only `command` is imported at start-up, so that `abreast --help` stays fast."""
