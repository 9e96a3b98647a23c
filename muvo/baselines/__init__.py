"""The methods of MuVo's comparison tables that share no loss with it."""
