"""Graphs as users see them: tracing a function, calling the result, and printing it."""
