"""Rewriting a graph in the ops that a back end has."""
