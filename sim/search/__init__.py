"""The one search, and shrinking. Both only make scenarios and hand them to the runner.

source ──scenarios──▶ search ──events──▶ shrinking ──▶ saving ──▶ progress
   ▲                  │    │
feedback ◀────runs────┘    └──findings──▶ oracle
"""
