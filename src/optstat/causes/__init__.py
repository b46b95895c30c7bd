"""Why a row changed: its code, the compiler's remarks, and bisection."""
