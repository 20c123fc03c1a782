"""The one exception that reaches users as a message instead of a traceback."""


class UserError(Exception):
    """Something that the user can mend. The message says what is wrong, where, and what to do."""
