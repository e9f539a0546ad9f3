"""The most of each thing that the page shows. Together they keep it under 10 MB."""

BYTES = 9_000_000
# Characters.
PHRASE = 400
PASSAGE = 1500

CHECKS = 100
# Of one check, and of all checks together.
PARTS, ALL_PARTS = 40, 400
# The lines of any one list, table or plot.
LINES = 50
TASKS = 4
QUESTIONS_BY_PAIR, OTHER_QUESTIONS = 5, 3

# Debates: for each checkpoint, for each topic, for each chart and for each line in it.
TOPICS, TRANSCRIPTS = 6, 3
CHARTS, DRIFTS, TURNS = 9, 16, 24
SERIES = 6
POINTS = 8
