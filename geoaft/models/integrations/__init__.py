"""What each library needs so that it trains, saves and restores an adapter: one file each."""
