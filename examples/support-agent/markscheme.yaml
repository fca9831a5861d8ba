name: support-agent
cases: cases.yaml

# For real models, put their names in the two `model` lines, such as "openai:gpt-6-luna".
conversation:
  user: {model: "python:stand_in:customer"}
  goal_from: input
  max_turns: 6

variants:
  careful: &agent
    model: "python:stand_in:agent"
    system: {file: prompts/careful.md}
    state_from: "{'orders': orders}"
    tools:
      get_order: {python: "shop:get_order"}
      refund: {python: "shop:refund"}
      policy: {description: Reads the refund policy., returns: "Only delivered orders are refunded, at the price paid."}
  quick: {<<: *agent, system: {file: prompts/quick.md}}

graders:
  right_refunds: {check: tool_calls, match: exact, ignore: [get_order, policy]}
  right_total: {check: equals, of: "final_state.orders | sum(attribute='refunded')", value_from: owed}
  finishes: {check: equals, of: ended, value: done}
