"""The debate study: do role-played agents drift to the model's own default view?"""
