//! The command line and the configuration file.

mod check;
mod config_file;
mod startup;
