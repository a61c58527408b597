"""The fault drill: load on the whole distributed stack while its parts are killed, and then an audit."""
