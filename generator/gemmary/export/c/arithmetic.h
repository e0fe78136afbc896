// The arithmetic of a schedule's expressions. Quotients round down, where C's round towards zero.

static inline int64_t remainder_of(int64_t x, int64_t y) {
  const int64_t rest = x % y;
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline int64_t floor_div(int64_t x, int64_t y) {
  return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

static inline int64_t ceil_div(int64_t x, int64_t y) { return -floor_div(-x, y); }
static inline int64_t round_up(int64_t x, int64_t y) { return ceil_div(x, y) * y; }
static inline int64_t least(int64_t x, int64_t y) { return x < y ? x : y; }
static inline int64_t most(int64_t x, int64_t y) { return x < y ? y : x; }
static inline int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }

static inline int64_t whole_root(int64_t x) {
  int64_t root = x;
  while (root > 0 && root > x / root) root = (root + x / root) / 2;
  return root;
}

// These two let a kernel divide by multiplying.
static inline int64_t divisor_shift(int64_t divisor) {
  int64_t shift = 0;
  while (INT64_C(1) << shift < divisor) ++shift;
  return shift;
}

static inline int64_t divisor_multiplier(int64_t divisor) {
  return (((INT64_C(1) << divisor_shift(divisor)) - divisor) << 32) / divisor + 1;
}
