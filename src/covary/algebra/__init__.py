"""Arrays in, arrays out, on the array API. Nothing here knows a name."""
