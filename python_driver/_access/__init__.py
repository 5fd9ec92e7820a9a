"""The user's end of a shell or a forwarded port."""
