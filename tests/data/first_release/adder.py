import re


def reply(messages):
    text = messages[-1]["content"]
    total = 2 * int(re.search(r"\d+", text)[0])
    return re.search(rf"^([A-D])\. {total}$", text, re.MULTILINE)[1]
