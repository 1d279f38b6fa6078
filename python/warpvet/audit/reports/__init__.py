"""`warpvet report`: counts an audit's database, and prints it in each format."""
