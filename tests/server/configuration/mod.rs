//! The command line and the configuration file.

mod config_file;
mod startup;
