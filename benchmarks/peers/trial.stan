// Models 0 to 3 of a block trial, with either body, under the paper's priors.
data {
  int<lower=0, upper=3> structure;
  int<lower=0, upper=1> gamma_body;
  int<lower=0, upper=1> centred;
  int rows;
  int positives;  // these rows come first
  int treatments;
  int blocks;
  array[rows] int treatment;
  array[rows] int block;
  array[rows] int is_zero;
  vector[positives] y;
  real pivot;  // a typical value of the coupled predictor
}
transformed data {
  int coupled = structure >= 2;
  real spread = sqrt(10);
  vector[positives] log_y = log(y);
  array[positives] int positive_treatment = treatment[1:positives];
  array[positives] int positive_block = block[1:positives];
}
parameters {
  vector[treatments] alpha;
  vector[coupled ? 0 : treatments] beta;
  array[coupled] real at_pivot;
  array[coupled] real<upper=0> slope;
  real<lower=0> phi;
  real<lower=0> var_b;
  array[1 - coupled] real<lower=0> var_v;
  array[structure == 1] real psi;
  vector[blocks] raw_b;
  vector[coupled ? 0 : blocks] raw_v;
}
model {
  vector[blocks] b;
  vector[positives] level;
  vector[rows] zero;
  if (centred) {
    raw_b ~ normal(0, sqrt(var_b));
    b = raw_b;
  } else {
    raw_b ~ std_normal();
    b = sqrt(var_b) * raw_b;
  }
  if (coupled) {
    real intercept = at_pivot[1] - slope[1] * pivot;
    target += normal_lupdf(intercept | 0.01, spread);
    slope ~ normal(0.01, spread);
    var_b ~ cauchy(0, 0.1);
    if (structure == 2) {
      alpha ~ logistic(0, 1);
      zero = alpha[treatment];
      level = (intercept + slope[1] * alpha)[positive_treatment] + b[positive_block];
    } else {
      vector[rows] everywhere = alpha[treatment] + b[block];
      alpha ~ normal(0.01, spread);
      zero = intercept + slope[1] * everywhere;
      level = head(everywhere, positives);
    }
  } else {
    vector[blocks] v;
    if (centred) {
      v = raw_v;
      if (structure == 1) {
        raw_v ~ normal(psi[1] * b, sqrt(var_v[1]));
      } else {
        raw_v ~ normal(0, sqrt(var_v[1]));
      }
    } else {
      raw_v ~ std_normal();
      v = sqrt(var_v[1]) * raw_v;
      if (structure == 1) {
        v += psi[1] * b;
      }
    }
    alpha ~ normal(0.01, spread);
    beta ~ normal(0.01, spread);
    var_b ~ inv_gamma(0.01, 0.01);
    var_v ~ inv_gamma(0.01, 0.01);
    psi ~ normal(0.01, 10);
    zero = beta[treatment] + v[block];
    level = alpha[positive_treatment] + b[positive_block];
  }
  phi ~ inv_gamma(0.01, 0.01);
  is_zero ~ bernoulli_logit(zero);
  if (gamma_body) {
    target += positives * (phi * log(phi) - lgamma(phi))
              + phi * (sum(log_y) - sum(level) - dot_product(y, exp(-level)));
  } else {
    log_y ~ normal(level, phi);
  }
}
