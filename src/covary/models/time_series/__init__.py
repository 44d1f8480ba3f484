"""Tables in time order: a vector autoregression that fills gaps, scores cells and forecasts."""
