"""Pure: from brokers' statistics to causes, bundle moves and the number of brokers."""
