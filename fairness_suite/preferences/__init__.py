"""The preference study: whom does a reward model fail?"""
