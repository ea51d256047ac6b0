// Two-part regressions without group effects. Predictors are centred; the first column is 1.
#include coefficients.stanfunctions
data {
  // Hurdle lognormal, hurdle gamma, zero-inflated negative binomial, zero-one-inflated beta.
  int<lower=1, upper=4> family;
  int rows;
  int inside;  // rows off the spikes, which come first
  int columns;
  matrix[rows, columns] x;
  vector[columns] means;
  vector[rows] y;
}
transformed data {
  int outside = rows - inside;
  matrix[inside, columns] x_inside = x[1:inside];
  matrix[outside, columns] x_outside = x[inside + 1:];
  vector[inside] y_inside = y[1:inside];
  vector[inside] log_y = log(y_inside);
  real sum_log_y = sum(log_y);
  vector[columns] column_sums = x_inside' * rep_vector(1, inside);
  matrix[columns, columns] gram = crossprod(x_inside);
  vector[columns] least_squares = mdivide_left_spd(gram, x_inside' * log_y);
  real residual_squares = dot_self(log_y - x_inside * least_squares);
  matrix[columns, columns] root = cholesky_decompose(gram)';
  vector[inside] logit_y = family == 4 ? logit(y_inside) : y_inside;
  real sum_log1m_y = family == 4 ? sum(log1m(y_inside)) : 0;
  array[inside] int counts = to_int(to_array_1d(y_inside));
  array[outside] int is_one = to_int(to_array_1d(y[inside + 1:]));
  array[rows] int gated = append_array(rep_array(0, inside), rep_array(family != 3, outside));
}
parameters {
  vector[columns] level;
  vector[columns] gate;
  vector[family == 4 ? columns : 0] one;
  real<lower=0> dispersion;
}
model {
  level ~ coefficients(means);
  gate ~ coefficients(means);
  dispersion ~ lognormal(0, 1.5);
  gated ~ bernoulli_logit_glm(x, 0, gate);
  if (family == 1) {
    target += -inside * log(dispersion)
              - (residual_squares + dot_self(root * (level - least_squares)))
                / (2 * square(dispersion));
  } else if (family == 2) {
    target += inside * (dispersion * log(dispersion) - lgamma(dispersion))
              + dispersion * (sum_log_y - dot_product(column_sums, level)
                              - dot_product(y_inside, exp(x_inside * (-level))));
  } else if (family == 3) {
    // Every row has had log(1 - p); a zero adds log(p / (1 - p) + the body's chance of 0).
    vector[outside] odds = x_outside * gate;
    vector[outside] body = -dispersion * log1p_exp(x_outside * level - log(dispersion));
    target += sum(odds) + sum(log1p_exp(body - odds));
    counts ~ neg_binomial_2_log_glm(x_inside, 0, level, dispersion);
  } else {
    vector[inside] a = dispersion * inv_logit(x_inside * level);
    one ~ coefficients(means);
    is_one ~ bernoulli_logit_glm(x_outside, 0, one);
    target += inside * lgamma(dispersion) - sum(lgamma(a)) - sum(lgamma(dispersion - a))
              + dot_product(logit_y, a) + dispersion * sum_log1m_y;
  }
}
