// A gamma hurdle with a Matérn field in space and one for each year, in each part, on a mesh.
#include <TMB.hpp>
using Eigen::SparseMatrix;

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_VECTOR(y);
  DATA_MATRIX(X);
  DATA_IVECTOR(year);
  DATA_SPARSE_MATRIX(A);  // from nodes to rows
  DATA_STRUCT(mesh, R_inla::spde_t);
  DATA_MATRIX(grid_X);  // the columns that do not belong to the years
  DATA_SPARSE_MATRIX(grid_A);
  DATA_SCALAR(area);
  DATA_INTEGER(with_totals);

  PARAMETER_MATRIX(beta);  // a column for each part
  PARAMETER_VECTOR(log_kappa);
  PARAMETER_MATRIX(log_tau);  // (field, part)
  PARAMETER(log_shape);
  PARAMETER_MATRIX(space);
  PARAMETER_MATRIX(yearly);  // the gate's years, and then the level's
  PARAMETER_VECTOR(tilt);    // the derivative by this at 0 is each total's mean

  int years = yearly.cols() / 2;
  Type loss = 0;
  matrix<Type> fields = yearly, eta = X * beta;
  for (int part = 0; part < 2; part++) {
    density::GMRF_t<Type> law(R_inla::Q_spde(mesh, exp(log_kappa(part))));
    loss += density::SCALE(law, exp(-log_tau(0, part)))(vector<Type>(space.col(part)));
    for (int t = part * years; t < (part + 1) * years; t++) {
      loss += density::SCALE(law, exp(-log_tau(1, part)))(vector<Type>(yearly.col(t)));
      fields.col(t) += space.col(part);
    }
  }
  matrix<Type> at_rows = A * fields;
  Type shape = exp(log_shape);
  for (int i = 0; i < y.size(); i++) {
    loss -= dbinom_robust(Type(y(i) > 0), Type(1), eta(i, 0) + at_rows(i, year(i)), true);
    if (y(i) > 0)
      loss -= dgamma(y(i), shape, exp(eta(i, 1) + at_rows(i, years + year(i))) / shape, true);
  }
  if (with_totals) {
    matrix<Type> at_grid = grid_A * fields, fixed = grid_X * beta.bottomRows(grid_X.cols());
    vector<Type> total(years);
    total.setZero();
    for (int t = 0; t < years; t++)
      for (int i = 0; i < grid_X.rows(); i++)
        total(t) += area * invlogit(beta(t, 0) + fixed(i, 0) + at_grid(i, t)) *
                    exp(beta(t, 1) + fixed(i, 1) + at_grid(i, years + t));
    vector<Type> log_total = log(total);
    ADREPORT(log_total);
    for (int t = 0; t < tilt.size(); t++) loss += tilt(t) * newton::Tag(total(t));
  }
  return loss;
}
