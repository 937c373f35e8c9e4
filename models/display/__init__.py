"""Answers as people read them: data frames, text and progress bars."""
