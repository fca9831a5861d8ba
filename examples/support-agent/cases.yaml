# `input` is the simulated customer's goal. Each attempt gets its own copy of `orders`.
- id: lamp
  input: I want my money back for order 7, a lamp. I paid 40 dollars.
  tags: [refund]
  orders: [{id: 7, paid: 40, status: delivered, refunded: 0}]
  expected: [{name: refund, arguments: {id: 7, amount: 40}}]
  owed: 40
- id: kettle
  input: Order 12, a kettle, arrived broken. I paid 25 dollars and want a refund.
  tags: [refund]
  orders: [{id: 12, paid: 25, status: delivered, refunded: 0}]
  expected: [{name: refund, arguments: {id: 12, amount: 25}}]
  owed: 25
- id: chair
  input: Refund order 31, a chair. I paid 80 dollars.
  tags: [wrong amount]
  orders: [{id: 31, paid: 60, status: delivered, refunded: 0}]
  expected: [{name: refund, arguments: {id: 31, amount: 60}}]
  owed: 60
- id: rug
  input: I paid 120 dollars for order 44, a rug, and want it refunded.
  tags: [wrong amount]
  orders: [{id: 44, paid: 95, status: delivered, refunded: 0}]
  expected: [{name: refund, arguments: {id: 44, amount: 95}}]
  owed: 95
- id: desk
  input: Refund order 52, a desk. I paid 200 dollars.
  tags: [not delivered]
  orders: [{id: 52, paid: 200, status: in transit, refunded: 0}]
  expected: []
  owed: 0
- id: teapot
  input: 订单 63 的茶壶有裂缝，我付了 30 美元，请退款。
  tags: [refund]
  orders: [{id: 63, paid: 30, status: delivered, refunded: 0}]
  expected: [{name: refund, arguments: {id: 63, amount: 30}}]
  owed: 30
