"""The slide graph: plan, find, link, number, write."""
