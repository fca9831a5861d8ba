"""Reads eval files, and files of cases, answers and labels."""
