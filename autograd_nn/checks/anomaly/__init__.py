"""`detect_anomaly`: finding where an inf or NaN began, and advice on avoiding it."""
