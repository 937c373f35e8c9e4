"""What the user asked for. Plain pydantic: nothing here reads data or imports torch."""
