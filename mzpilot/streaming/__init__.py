"""The wire protocol and its senders."""
