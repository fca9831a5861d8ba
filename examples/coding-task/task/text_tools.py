def slug(title):
    return title.lower().replace(" ", "-")


def median(numbers):
    return numbers[len(numbers) // 2]


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items) - size, size)]
