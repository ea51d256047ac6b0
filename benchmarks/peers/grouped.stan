// A hurdle lognormal with group effects, each alone or correlated with the one before it.
#include coefficients.stanfunctions
data {
  int rows;
  int inside;  // positive rows, which come first
  int columns;
  matrix[rows, columns] x;
  vector[columns] means;
  vector[rows] y;
  int effects;
  array[effects] int levels;
  array[effects] int in_level;
  array[effects] int is_slope;  // on the first predictor
  array[effects] int paired;
  array[effects] int centred;
  array[effects, rows] int group;
}
transformed data {
  matrix[inside, columns] x_inside = x[1:inside];
  vector[inside] log_y = log(y[1:inside]);
  vector[rows] slope = x[:, 2] + means[2];
  vector[inside] slope_inside = slope[1:inside];
  array[effects, inside] int group_inside = group[:, 1:inside];
  array[rows] int gated = append_array(rep_array(0, inside), rep_array(1, rows - inside));
  array[effects] int ends = cumulative_sum(levels);
  array[effects] int pair = cumulative_sum(paired);
  array[effects] int in_level_so_far = cumulative_sum(in_level);
}
parameters {
  vector[columns] level;
  vector[columns] gate;
  real<lower=0> dispersion;
  array[effects] real<lower=0> scale;
  array[sum(paired)] real<lower=-1, upper=1> cor;
  vector[sum(levels)] raw;
}
model {
  vector[inside] level_shift;
  vector[rows] gate_shift;
  vector[levels[1]] before;  // pairs share one grouping, which comes first
  for (e in 1:effects) {
    vector[levels[e]] u = segment(raw, ends[e] - levels[e] + 1, levels[e]);
    real spread = paired[e] ? scale[e] * sqrt(1 - square(cor[pair[e]])) : scale[e];
    real pull = paired[e] ? cor[pair[e]] * scale[e] / scale[e - 1] : 0;
    if (!centred[e]) {
      target += std_normal_lupdf(u);
      u = spread * u;
      if (paired[e]) {
        u += pull * before;
      }
    } else if (paired[e]) {
      target += normal_lupdf(u | pull * before, spread);
    } else {
      target += normal_lupdf(u | 0, spread);
    }
    if (e < effects && paired[e + 1]) {
      before = u;
    }
    if (in_level[e]) {
      if (in_level_so_far[e] == 1) {
        level_shift = u[group_inside[e]];
      } else if (is_slope[e]) {
        level_shift += u[group_inside[e]] .* slope_inside;
      } else {
        level_shift += u[group_inside[e]];
      }
    } else if (e - in_level_so_far[e] == 1) {
      gate_shift = u[group[e]];
    } else if (is_slope[e]) {
      gate_shift += u[group[e]] .* slope;
    } else {
      gate_shift += u[group[e]];
    }
  }
  level ~ coefficients(means);
  gate ~ coefficients(means);
  dispersion ~ lognormal(0, 1.5);
  scale ~ normal(0, 2);
  gated ~ bernoulli_logit_glm(x, gate_shift, gate);
  log_y ~ normal_id_glm(x_inside, level_shift, level, dispersion);
}
