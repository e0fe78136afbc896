"""Turns a choice into launches, by evaluating what the catalog wrote."""
