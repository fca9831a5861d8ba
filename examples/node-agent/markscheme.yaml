name: node-agent
setup: npm install --no-package-lock --no-audit --no-fund
cases:
  - {id: shipped, input: "Where is order A17?", expected: shipped}
  - {id: delayed, input: "Is A23 still coming this week?", expected: delayed}
  - {id: delivered, input: "订单 B40 到了吗？", expected: delivered}
  - {id: cancelled, input: "What happened to B52?", expected: cancelled}
  - {id: no-number, input: "Where is my parcel?", expected: Which order}
variants:
  careful: {command: [node, agent.mjs, prompts/careful.md]}
  short: {command: [node, agent.mjs, prompts/short.md]}
graders:
  states_the_status: {check: contains}
