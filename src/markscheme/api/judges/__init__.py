"""Labels and judges: people's reviews, and how well a judge agrees with them."""
