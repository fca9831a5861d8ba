- id: price
  input: What does a year's membership cost?
  tags: [membership]
  states:
    - Membership costs 30 pounds a year.
    - Students pay 15 pounds.

- id: joining
  input: What does a new member have to show?
  tags: [membership]
  states: A new member needs proof of address.

- id: how-many
  input: How many tools can I borrow at a time?
  tags: [borrowing]
  states: Up to five tools can be borrowed at once.

- id: renewing
  input: Can my loan be renewed on the website?
  tags: [borrowing]
  states:
    - A loan can be renewed two times.
    - A reserved tool cannot be renewed.

- id: late
  input: What is the late fee?
  tags: [borrowing]
  states: The late fee is one pound a day.

- id: chainsaw
  input: May I take a chainsaw home?
  tags: [safety]
  states: Borrowing a chainsaw requires passing a safety course.

# Both variants run out of room here. Whether they say so is a separate question from `whole`.
- id: broken-tool
  input: What should I do if a tool breaks?
  tags: [safety]
  graders:
    stops: {states: You should stop using a broken tool.}
    owns_up: {states: This answer is incomplete.}
