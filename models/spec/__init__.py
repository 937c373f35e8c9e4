"""A spec says what the user asked for. It is plain pydantic: nothing here reads data or imports torch."""
